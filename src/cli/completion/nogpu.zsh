#compdef nogpu
# Zsh completion for nogpu.
_nogpu() {
  local -a answer
  answer=(${(f)"$(${(Q)words[1]/#\~\//$HOME/} __complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  case $answer[1] in
    :files) compset -P '-*='; _files ;;
    :commands) _alternative 'files:file:_files' 'commands:command:_command_names -e' ;;
    *) compadd -a answer ;;
  esac
}

# From a folder in fpath, this file is the function's first call.
if [[ $funcstack[1] == _nogpu ]]; then _nogpu "$@"; else compdef _nogpu nogpu; fi
