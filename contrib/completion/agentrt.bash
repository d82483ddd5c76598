# shellcheck shell=bash
# Completion for bash. The words come from the program's own --help, so they are never out of date.

_agentrt_commands() { sed -nE '/^Commands:/,/^$/s/^  ([a-z-]+).*/\1/p' <<<"$1"; }

_agentrt_flags() { grep -oE '^ +(-[A-Za-z], )?--[a-z0-9-]+' <<<"$1" | tr -d ,; }

# What the help text calls a flag's value, or nothing if the flag takes none.
_agentrt_value_of() {
    [[ $2 =~ ^--?[A-Za-z0-9-]+$ ]] && sed -nE "s/^ +(-., )?$2(, --[a-z0-9-]+)? (\[?[A-Z][^ ]*).*/\3/p" <<<"$1"
}

# _agentrt_choices PROGRAM USAGE: the words that can stand for a part of a usage line, such as "ID|SESSION".
_agentrt_choices() {
    local word
    for word in ${2//[][|()]/ }; do
        case $word in
        ID) "$1" list --quiet ;;
        SESSION) "$1" sandbox list --quiet ;;
        SNAPSHOT) "$1" sandbox list --quiet --snapshots ;;
        PROFILE | AGENT) "$1" policy check --json | sed -nE "s/.*\"${word,,}s\":\[([^]]*).*/\1/p" | tr '",' '  ' ;;
        [a-z]*) echo "$word" ;;
        esac
    done 2>/dev/null
}

_agentrt() {
    local program=$1 current=$2 help word value='' words i commands=() operands=0 usage=()
    help=$("$program" --help 2>/dev/null)
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == -- ]]; then
            return # what follows is another program's
        elif [[ $word == = ]]; then
            continue # bash splits --flag=value into three words
        elif [[ $word == -* ]]; then
            value=$(_agentrt_value_of "$help" "$word")
        elif [[ $value ]]; then
            value=
        elif ((operands == 0)) && _agentrt_commands "$help" | grep -qxF -e "$word"; then
            commands+=("$word")
            help=$("$program" "${commands[@]}" --help 2>/dev/null)
        else
            operands=$((operands + 1))
        fi
    done

    if [[ $current == -* ]]; then
        words="$(_agentrt_flags "$help") --help"
    elif [[ $value ]]; then
        words=$(_agentrt_choices "$program" "$value")
    elif ((operands == 0)) && [[ $help == *$'\nCommands:'* ]]; then
        words=$(_agentrt_commands "$help")
    else
        read -ra usage < <(sed -nE "s/^Usage: [^ ]+ ${commands[*]}( \[FLAGS\])?//p" <<<"$help")
        words=$(_agentrt_choices "$program" "${usage[operands]:-}")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _agentrt agentrt
