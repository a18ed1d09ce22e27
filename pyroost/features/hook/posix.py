"""The hook in the languages of bash and zsh. ``texts`` gives the rules that it keeps."""

_SHARED = r"""
export @NOTE_VARIABLE@="${TMPDIR:-/tmp}/@NOTE_NAME@$$-$RANDOM$RANDOM"
_pyroost_seen= _pyroost_real= _pyroost_due=anew _pyroost_wanted=
_pyroost_world= _pyroost_file= _pyroost_late= _pyroost_said=
_pyroost_stamp_file= _pyroost_stamp=unknown _pyroost_ruled=
_pyroost_undo= _pyroost_prefix= _pyroost_root= _pyroost_anchor= _pyroost_covered=
_pyroost_undone= _pyroost_asked=

# Its argument is the function to call if there is a question.
_pyroost_prompt() {
    [ "$PWD" = "$_pyroost_seen" ] || _pyroost_look
    _pyroost_make_sure
    [[ -n $_pyroost_undo ]] || _pyroost_root= _pyroost_undone=
    [[ ! -e ${@NOTE_VARIABLE@-} ]] || _pyroost_due=anew
    if [[ -n $_pyroost_covered ]]; then
        ! _pyroost_is_covered || return 0
        _pyroost_leave
        _pyroost_due=${_pyroost_due:-moved}
    elif [[ -n $_pyroost_late ]] && ! _pyroost_is_as_asked; then
        _pyroost_due=${_pyroost_due:-moved}
    fi
    if [[ -z $_pyroost_due ]]; then
        _pyroost_take
    elif [[ $_pyroost_due == anew || -n $_pyroost_wanted ]] || _pyroost_rules_changed; then
        "$1"
    else
        _pyroost_due= _pyroost_said=
    fi
}

_pyroost_moved() {
    [ "$PWD" != "$_pyroost_seen" ] || return 0
    _pyroost_look
    [[ -z $_pyroost_undo ]] && _pyroost_lies_in "$_pyroost_root" || return 0
    [[ -e .venv && $_pyroost_real != "$_pyroost_root" ]] || _pyroost_ask
}

_pyroost_look() {
    _pyroost_seen=$PWD _pyroost_late= _pyroost_wanted= _pyroost_due=${_pyroost_due:-moved}
    _pyroost_resolve
    [[ -n $_pyroost_covered ]] || _pyroost_is_same_project || _pyroost_leave
    local _pyroost_folder="$_pyroost_real"
    while [[ $_pyroost_folder == /* ]]; do
        [[ $_pyroost_ruled != *$'\n'"$_pyroost_folder"$'\n'* ]] || _pyroost_wanted=1
        [[ $_pyroost_folder != / ]] || break
        _pyroost_folder=${_pyroost_folder%/*/}/
    done
    [[ ! -L .venv && ! -e .venv ]] || _pyroost_wanted=1
}

_pyroost_lies_in() {
    [[ -n $1 ]] && [ "${_pyroost_real#"$1"}" != "$_pyroost_real" ]
}

_pyroost_is_same_project() {
    _pyroost_lies_in "$_pyroost_root" || return 1
    local _pyroost_folder="$_pyroost_real" _pyroost_name
    until [ "$_pyroost_folder" = "$_pyroost_root" ]; do
        [ "$_pyroost_folder" != "$_pyroost_anchor" ] || return 0
        [[ $_pyroost_ruled != *$'\n'"$_pyroost_folder"$'\n'* ]] || return 1
        for _pyroost_name in @MARKERS@; do
            [[ ! -L $_pyroost_folder$_pyroost_name ]] || return 1
            [[ ! -e $_pyroost_folder$_pyroost_name ]] || return 1
        done
        for _pyroost_name in @HINTS@; do
            [[ ! -e $_pyroost_folder$_pyroost_name ]] || ! _pyroost_holds_environment || return 1
        done
        _pyroost_folder=${_pyroost_folder%/*/}/
    done
}

_pyroost_rules_changed() {
    local _pyroost_line=
    [[ ! -f $_pyroost_stamp_file || ! -r $_pyroost_stamp_file ]] ||
        IFS= builtin read -r _pyroost_line <"$_pyroost_stamp_file"
    [[ $_pyroost_line != "$_pyroost_stamp" ]]
}

_pyroost_is_covered() {
    [[ -n ${_OLD_VIRTUAL_PATH-}${_PYROOST_OLD_PATH-} ]] && return
    [ "${VIRTUAL_ENV:-$_pyroost_prefix}" != "$_pyroost_prefix" ] && return
    [[ ${CONDA_DEFAULT_ENV-} != base ]] &&
        [ "${CONDA_PREFIX:-$_pyroost_prefix}" != "$_pyroost_prefix" ]
}

_pyroost_leave() {
    [[ -n $_pyroost_undo ]] || return 0
    _pyroost_covered=
    ! _pyroost_is_covered || _pyroost_covered=1
    eval "$_pyroost_undo"
    [[ -n $_pyroost_covered ]] || _pyroost_undone=$_pyroost_undo _pyroost_undo=
}

# In a function with a PATH of its own, leaving has changed only that one.
_pyroost_make_sure() {
    [[ -n $_pyroost_undone && :${PATH-} == *":$_pyroost_prefix/"* ]] || return 0
    _pyroost_is_covered || eval "$_pyroost_undone"
}

_pyroost_restore_each() {
    local _pyroost_name
    for _pyroost_name in "${@:3}"; do _pyroost_restore "$_pyroost_name" "$1" "$2"; done
}

_pyroost_restore() {
    local _pyroost_now _pyroost_list _pyroost_rest _pyroost_entry
    case $_pyroost_covered:$1 in 1:VIRTUAL_ENV* | 1:PYTHONHOME) return 0 ;; esac
    eval "_pyroost_now=\${$1+=\$$1}"
    if [ "$_pyroost_now" = "$2" ]; then
        _pyroost_list=$3
    elif [[ $1 == *PATH && -n ${_pyroost_now#=} ]]; then
        _pyroost_list=:${_pyroost_now#=}:
        if [[ -n ${2#=} && $_pyroost_list == *":${2#=}:"* ]]; then
            _pyroost_replace "${2#=}" "${3#=}"
        else
            _pyroost_rest=${2#=}:${3#=}:
            while [[ -n $_pyroost_rest ]]; do
                _pyroost_entry=${_pyroost_rest%%:*} _pyroost_rest=${_pyroost_rest#*:}
                if [[ -z $_pyroost_entry ]]; then
                    continue
                elif [[ :${3#=}: != *":$_pyroost_entry:"* ]]; then
                    _pyroost_replace "$_pyroost_entry" ''
                elif [[ :${2#=}$_pyroost_list != *":$_pyroost_entry:"* ]]; then
                    _pyroost_list=$_pyroost_list$_pyroost_entry:
                fi
            done
        fi
        _pyroost_list=${_pyroost_list#:}
        _pyroost_list=${_pyroost_list:+=${_pyroost_list%:}}
    else
        return 0
    fi
    if [[ -z $_pyroost_list ]]; then
        unset "$1"
    elif [[ -z $_pyroost_now ]]; then
        export "$1$_pyroost_list"
    else
        eval "$1=\${_pyroost_list#=}"
    fi
}

_pyroost_replace() {
    local _pyroost_front="${_pyroost_list%%":$1:"*}"
    [ "$_pyroost_front" = "$_pyroost_list" ] ||
        _pyroost_list=$_pyroost_front:${2:+$2:}${_pyroost_list#*":$1:"}
}

_pyroost_is_as_asked() {
    [ "$PWD:${VIRTUAL_ENV-}:${CONDA_PREFIX-}:${PATH-}" = "$_pyroost_world" ]
}

_pyroost_ask() {
    local _pyroost_reason
    _pyroost_pose
    _pyroost_heed "$(_pyroost_launch "$_pyroost_seen" "$_pyroost_file" "$_pyroost_reason")"
}

_pyroost_pose() {
    _pyroost_reason=$_pyroost_due
    _pyroost_world="$PWD:${VIRTUAL_ENV-}:${CONDA_PREFIX-}:${PATH-}" _pyroost_late= _pyroost_due=
}

_pyroost_heed() {
    if [[ $1 == /* ]]; then
        _pyroost_file=$1 _pyroost_late=1
        builtin echo @LATE@ >&2
    else
        _pyroost_file=
        eval "$1"
    fi
    _pyroost_asked=1
}

_pyroost_launch() {
    # Where sh is bash, it would look at both folders as it starts, and either may be dead.
    PWD=/ OLDPWD=/ exec /bin/sh -c @LAUNCHER@ pyroost "$@"
}

_pyroost_take() {
    [[ -n $_pyroost_late && -O $_pyroost_file ]] && _pyroost_is_as_asked || return 0
    local _pyroost_answer
    IFS= builtin read -r -d '' _pyroost_answer <"$_pyroost_file"
    [[ $_pyroost_answer == *$'#end\n' ]] || return 0
    _pyroost_late=
    : >|"$_pyroost_file"
    eval "$_pyroost_answer"
}

_pyroost_hold() {
    _pyroost_undo=$1 _pyroost_prefix=$2 _pyroost_root=$3 _pyroost_anchor=$4
    _pyroost_covered= _pyroost_undone=
}
_pyroost_know() {
    _pyroost_stamp_file=$1 _pyroost_stamp=$2 _pyroost_ruled=$3
}
_pyroost_say() {
    [[ -z $1 || $1 == "$_pyroost_said" ]] || builtin printf 'pyroost: %s\n' "$1" >&2
    _pyroost_said=$1
}
_pyroost_failed() {
    _pyroost_leave
    _pyroost_say @FAILED@
}
@INHERITED@
"""

_BASH = r"""
# bash tells nobody of a change of folder. So cd, pushd and popd are wrapped once there is
# something to leave, and the DEBUG trap is borrowed meanwhile, if it is free, for `builtin cd`.
_pyroost_hook() {
    local _pyroost_status=$? _pyroost_busy=1 _pyroost_reason=
    [[ -z ${_pyroost_traced-} ]] || set +T
    _pyroost_guarded _pyroost_prompt _pyroost_pose || :
    if [[ -n $_pyroost_reason || ( -n $_pyroost_asked && -n $_pyroost_undo$_pyroost_late ) ]]; then
        # One process tells of the functions and the traps, which only this level sees, and asks.
        set -- "$(
            declare -f cd pushd popd || :; builtin printf '<pyroost>'
            trap -p DEBUG RETURN; builtin printf '<pyroost>'
            [[ -z $_pyroost_reason ]] || _pyroost_guarded \
                _pyroost_launch "$_pyroost_seen" "$_pyroost_file" "$_pyroost_reason"
        )"
        # By lengths, since the time of ${1#*x} grows with the square of what it takes off.
        set -- "${1%%'<pyroost>'*}" "$1"
        set -- "$1" "${2:${#1}+9}"
        set -- "$1" "${2%%'<pyroost>'*}" "$2"
        [[ -z $_pyroost_reason ]] || _pyroost_guarded _pyroost_heed "${3:${#2}+9}" || :
        if [[ -n $_pyroost_undo$_pyroost_late ]]; then
            [ "$1" = "${_pyroost_wrapped-none}" ] ||
                _pyroost_guarded _pyroost_wrap cd pushd popd || :
            _pyroost_borrow "${2%$'\n'}"
        fi
    fi
    [[ -z ${_pyroost_traced-} ]] || set -T
    _pyroost_asked=
    return "$_pyroost_status"
}

# Only functrace takes the trap into functions and subshells. It would take the user's traps
# there too, so it is on only while there are none, and goes off before any `trap` command.
_pyroost_trap='[[ ${FUNCNAME-} && $PWD == "$_pyroost_seen" && $BASH_COMMAND != *"trap "* ]] ||
    _pyroost_before "$_"'
_pyroost_borrow() {
    [[ $1 == *"' DEBUG"* ]] || trap "$_pyroost_trap" DEBUG
    [[ -o functrace || -n ${1#"trap -- '$_pyroost_trap' DEBUG"} ]] || _pyroost_traced=1
}
_pyroost_untrace() {
    [[ -z ${_pyroost_traced-} ]] || set +T
    unset _pyroost_traced
}

_pyroost_before() {
    [[ -z ${_pyroost_busy-} ]] || return 0
    if [[ -n ${_pyroost_traced-} && $BASH_COMMAND == *"trap "* ]]; then
        _pyroost_untrace
        _pyroost_asked=1
    fi
    _pyroost_guarded _pyroost_moved || :
    # In a function, this may be a trap of the user's that has taken ours in, and must stay.
    [[ ${#FUNCNAME[*]} == 1 && $BASH_SUBSHELL == 0 ]] || return 0
    _pyroost_guarded _pyroost_catch_up || :
    [[ -z $_pyroost_undo$_pyroost_late$_pyroost_root ]] || return 0
    _pyroost_untrace
    trap - DEBUG
}
declare -ft _pyroost_hook _pyroost_borrow _pyroost_before

_pyroost_catch_up() {
    _pyroost_make_sure
    _pyroost_take
}

_pyroost_guarded() {
    [[ $- != *a* ]] || { local - && set +a; } 2>/dev/null
    local _pyroost_busy=1
    "$@"
}

_pyroost_wrap() {
    local _pyroost_name _pyroost_text _pyroost_inner
    for _pyroost_name; do
        _pyroost_inner="builtin $_pyroost_name"
        if declare -F "$_pyroost_name" >/dev/null; then
            _pyroost_text=$(declare -f "$_pyroost_name")
            [[ $_pyroost_text != *_pyroost_went* ]] || continue
            # A new name each time, since the user's function may call a copy of the last wrapper.
            _pyroost_inner=_pyroost_${_pyroost_name}_$((_pyroost_wraps = ${_pyroost_wraps-0} + 1))
            _pyroost_text=${_pyroost_text#"$_pyroost_name"}
            # What it runs after it has moved must not run in the old environment either.
            _pyroost_text=${_pyroost_text//builtin $_pyroost_name /_pyroost_go $_pyroost_name }
            _pyroost_define "$_pyroost_inner$_pyroost_text"
            [[ $(declare -Fx)$'\n' != *" $_pyroost_name"$'\n'* ]] ||
                export -f "$_pyroost_inner" _pyroost_go _pyroost_went
        fi
        _pyroost_define "function $_pyroost_name { $_pyroost_inner \"\$@\"; _pyroost_went; }"
    done
    _pyroost_wrapped=$(declare -f "$@")$'\n'
}

_pyroost_go() {
    builtin "$@"
    _pyroost_went
}
_pyroost_went() {
    local _pyroost_status=$?
    [[ -z ${_pyroost_root-}${_pyroost_undo-} ]] || _pyroost_guarded _pyroost_moved || :
    return "$_pyroost_status"
}

_pyroost_define() {
    if shopt -q expand_aliases; then
        shopt -u expand_aliases
        eval "$1"
        shopt -s expand_aliases
    else
        eval "$1"
    fi
}

# A bash that can wait for part of a second does the launcher's work itself, and then starts
# nothing but pyroost, unless the answer is late. This runs in a subshell.
[[ $BASH_VERSINFO -lt 5 || ! -d /dev/fd ]] || _pyroost_launch() {
    set +CTemux
    trap - DEBUG ERR
    trap '' INT QUIT
    builtin cd / && exec </dev/null 2>/dev/null
    local _pyroost_note=$@NOTE_VARIABLE@ _pyroost_text _pyroost_rest
    [[ $_pyroost_note == /* ]] || _pyroost_note=/tmp/@NOTE_NAME@
    [[ -z $2 && ! -e $_pyroost_note ]] || @RM@ -f -- "$_pyroost_note" "$2"
    exec 3< <(@FOLDER_VARIABLE@=$1 exec @ASK@ --answer "$3")
    # A timed read makes two calls for each byte, so it reads only the line that gives the size.
    # The rest was written with that, and is counted in bytes.
    local LC_ALL=C
    builtin read -r -u 3 -N 10 -t @WAIT@ _pyroost_text
    if (($? <= 128)); then
        [[ $_pyroost_text == '#'????????$'\n' && ${_pyroost_text:1:8} != *[!0-9]* ]] &&
            builtin read -r -u 3 -N "$((10#${_pyroost_text:1:8}))" _pyroost_rest ||
            _pyroost_rest=_pyroost_failed
        builtin printf %s "$_pyroost_rest"
        return
    fi
    @MKTEMP@ "$_pyroost_note.XXXXXXXX" | {
        IFS= builtin read -r _pyroost_file || { _pyroost_print ''; return; }
        builtin printf %s "$_pyroost_file"
        exec >"$_pyroost_file"
        {
            TMOUT= IFS= builtin read -r -u 3 -d '' _pyroost_rest
            _pyroost_print "$_pyroost_text$_pyroost_rest"
        } &
    }
}
# A whole answer ends in a call of _pyroost_say.
_pyroost_print() {
    [[ $1 == *$'\n_pyroost_say '*$';\n' ]] || set -- $'_pyroost_failed\n'
    builtin printf '%s#end\n' "$1"
}

# `$(pwd -P)` would start a process.
_pyroost_resolve() {
    local OLDPWD
    _pyroost_real=
    [[ $PWD -ef . ]] && builtin cd -P . 2>/dev/null || return 0
    _pyroost_real=${PWD%/}/
    [ "$PWD" = "$_pyroost_seen" ] || builtin cd -L -- "$_pyroost_seen"
}

_pyroost_holds_environment() {
    local _pyroost_pattern="${_pyroost_folder//[][*?\\(]/?}"
    for _pyroost_pattern in "$_pyroost_pattern"{'*','.[!.]*'}/{pyvenv.cfg,conda-meta}; do
        ! compgen -G "$_pyroost_pattern" >/dev/null || return 0
    done
    return 1
}

# This form hands on $? and $_, and a failure in it does not count for `set -e`.
if [[ ${PROMPT_COMMAND[*]-} == *_pyroost_hook* ]]; then
    :
elif ((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 501)) &&
    [[ $(declare -p PROMPT_COMMAND 2>/dev/null) == 'declare -a'* ]]; then
    PROMPT_COMMAND=('_pyroost_hook "$_" && : "$_"' "${PROMPT_COMMAND[@]}")
else
    PROMPT_COMMAND='_pyroost_hook "$_" && : "$_"'${PROMPT_COMMAND:+$'\n'$PROMPT_COMMAND}
fi
[[ -z $_pyroost_undo ]] || _pyroost_wrap cd pushd popd
"""

_ZSH = r"""
_pyroost_hook() {
    _pyroost_give_back
    _pyroost_prompt _pyroost_ask || :
}
_pyroost_chpwd() { _pyroost_moved || :; }
_pyroost_preexec() {
    _pyroost_take || :
    [[ -z $_pyroost_undo ]] || _pyroost_borrow "${3-}"
}

# `cd -q` calls no hook. So the DEBUG trap is borrowed for each command line, if it is free.
# Asking zsh for its traps takes a process, so that is done once after each question.
_pyroost_borrow() {
    _pyroost_wrap "$1"
    if [[ -n $_pyroost_asked || -z ${_pyroost_free-} ]]; then
        _pyroost_asked= _pyroost_free=yes
        [[ $(trap)$'\n' != *$' DEBUG\n'* ]] || _pyroost_free=no
    fi
    [[ $_pyroost_free == yes ]] && ((!$+functions[TRAPDEBUG])) || return 0
    _pyroost_free=borrowed
    TRAPDEBUG() {
        [[ $PWD == "$_pyroost_seen" ]] || _pyroost_chpwd
        [[ ${ZSH_DEBUG_CMD-} != *q* ]] || _pyroost_wrap "$ZSH_DEBUG_CMD"
    }
}

# The trap does not run within `cd -q .. && python`, so such a command gets a wrapper.
_pyroost_wrap() {
    local _pyroost_name
    for _pyroost_name in cd chdir pushd popd; do
        [[ $1 == *$_pyroost_name' -'(|[LPs]|[LPs]' -')q*('&&'|'||')* ]] || continue
        (($+functions[$_pyroost_name])) || functions -c _pyroost_go $_pyroost_name 2>/dev/null || :
    done
}

_pyroost_give_back() {
    local _pyroost_name
    if [[ ${functions[TRAPDEBUG]-} == *_pyroost_chpwd* ]]; then
        unfunction TRAPDEBUG
        _pyroost_free=yes
    elif [[ ${_pyroost_free-} == borrowed ]]; then
        _pyroost_free=
    fi
    for _pyroost_name in cd chdir pushd popd; do
        [[ ${functions[$_pyroost_name]-} != "$functions[_pyroost_go]" ]] ||
            unfunction $_pyroost_name
    done
}

_pyroost_resolve() { _pyroost_real=${${PWD:A}%/}/; }
_pyroost_holds_environment() {
    set -- "$_pyroost_folder"*/{pyvenv.cfg,conda-meta}(DN)
    (($#))
}

typeset -ga precmd_functions preexec_functions chpwd_functions
precmd_functions=(_pyroost_hook ${precmd_functions:#_pyroost_hook})
preexec_functions=(_pyroost_preexec ${preexec_functions:#_pyroost_preexec})
chpwd_functions=(_pyroost_chpwd ${chpwd_functions:#_pyroost_chpwd})
"""

BASH = _SHARED + _BASH
ZSH = _SHARED + _ZSH
