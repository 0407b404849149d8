# Bash completion for nogpu.
_nogpu() {
  local line=${COMP_LINE:0:COMP_POINT} words answer part
  # COMP_WORDS would split --gpu=h100 in three.
  # shellcheck disable=SC2162 # A backslash keeps a space in its word.
  read -a words <<<"$line"
  [[ $line == *[^\\][[:space:]] ]] && words+=("")
  mapfile -t answer < <("${1/#\~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]-} in
    :files) compopt -o default ;;
    :commands)
      compopt -o default
      if [[ -n $2 && $2 != */* ]]; then
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$2"; compgen -f -- "$2")
      fi
      ;;
    *)
      # Bash replaces only $2, the end of the word.
      part=${words[-1]%"$2"}
      COMPREPLY=("${answer[@]#"$part"}")
      ;;
  esac
}
complete -F _nogpu nogpu
