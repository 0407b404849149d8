"""Copies the shared libraries that an installation of nogpu needs into it, with their licences.

auditwheel cannot do this for files outside site-packages. Each copy gets a name of its own, since the folder
is on LD_LIBRARY_PATH, where libzstd.so.1 would replace that of every program under `nogpu run`.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

# Glibc's and GCC's, which every system has and a process must not hold twice.
FROM_THE_SYSTEM = re.compile(r"ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so\..*")


def output(*command: str | Path) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    return subprocess.check_output(command, text=True, env=environment)


def outside_libraries(binary: Path, prefix: Path) -> dict[str, Path]:
    """By soname, including those that it needs only through another."""
    libraries = {}
    for name, place in re.findall(r"^\t(\S+) => (.*?)(?: \(0x\w+\))?$", output("ldd", binary), re.MULTILINE):
        # `run --real` supplies this one.
        if FROM_THE_SYSTEM.fullmatch(name) or name == "libnogpu-real-driver.so":
            continue
        if place == "not found":
            sys.exit(f"{binary} needs {name}, which is not installed")
        if not Path(place).resolve().is_relative_to(prefix):
            libraries[name] = Path(place).resolve()
    return libraries


def private_name(soname: str) -> str:
    return soname.replace(".so", "-nogpu.so", 1)


def copy_licence(library: Path, folder: Path) -> None:
    # dpkg may know the file under /lib or under /usr/lib.
    package = output("dpkg-query", "--search", f"*/{library.parent.name}/{library.name}").partition(":")[0]
    notice = Path("/usr/share/doc", package, "copyright")
    shutil.copyfile(notice, folder / f"{package}.txt")
    for name in re.findall(r"/usr/share/common-licenses/[-+.\w]*\w", notice.read_text(errors="replace")):
        if (licence := Path(name).resolve()).exists():
            shutil.copyfile(licence, folder / licence.name)


def bundle(prefix: Path) -> None:
    folder = prefix / "lib/nogpu/lib"
    binaries = [*prefix.glob("lib/nogpu/bin/*"), *folder.glob("*.so*")]
    libraries = {
        name: file for binary in binaries for name, file in outside_libraries(binary, prefix).items()
    }
    for name, file in libraries.items():
        copy = folder / private_name(name)
        shutil.copyfile(file, copy)
        output("patchelf", "--set-soname", copy.name, copy)
        output("patchelf", "--set-rpath", "$ORIGIN", copy)
        copy_licence(file, prefix / "share/doc/nogpu/licences")
        binaries.append(copy)
    for binary in binaries:
        needed = [name for name in output("patchelf", "--print-needed", binary).split() if name in libraries]
        renames = [word for name in needed for word in ("--replace-needed", name, private_name(name))]
        if renames:
            output("patchelf", *renames, binary)


if __name__ == "__main__":
    bundle(Path(sys.argv[1]).resolve())
