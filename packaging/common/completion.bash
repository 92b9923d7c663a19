_ljd() {
  local word commands="@COMMANDS@" flags=
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case $word in
@CASES@
    esac
  done
  case ${COMP_WORDS[COMP_CWORD-1]} in -c | --config | --path) return ;; esac
  [[ ${COMP_WORDS[COMP_CWORD]} == -* ]] && commands="$flags @GLOBAL_FLAGS@"
  mapfile -t COMPREPLY < <(compgen -W "$commands" -- "${COMP_WORDS[COMP_CWORD]}")
}
complete -o default -F _ljd ljd
