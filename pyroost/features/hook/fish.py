"""The hook in fish's language. ``texts`` gives the rules that it keeps."""

FISH = r"""
set -gx @NOTE_VARIABLE@ /tmp
test -z "$TMPDIR"; or set @NOTE_VARIABLE@ $TMPDIR
set @NOTE_VARIABLE@ $@NOTE_VARIABLE@/@NOTE_NAME@$fish_pid-(random)(random)
for _pyroost_name in seen real wanted world file late said stamp_file ruled \
    undo prefix root anchor covered
    set -g _pyroost_$_pyroost_name ''
end
set -g _pyroost_due anew
set -g _pyroost_stamp unknown

function _pyroost_hook --on-event fish_prompt
    test "$PWD" = "$_pyroost_seen"; or _pyroost_look
    test -n "$_pyroost_undo"; or set -g _pyroost_root ''
    test -e "$@NOTE_VARIABLE@"; and set -g _pyroost_due anew
    if test -n "$_pyroost_covered"
        _pyroost_is_covered; and return
        _pyroost_leave
        _pyroost_owe
    else if test -n "$_pyroost_late"; and not _pyroost_is_as_asked
        _pyroost_owe
    end
    if test -z "$_pyroost_due"
        _pyroost_take
    else if test "$_pyroost_due" = anew; or test -n "$_pyroost_wanted"; or _pyroost_rules_changed
        _pyroost_ask
    else
        set -g _pyroost_due ''
        set -g _pyroost_said ''
    end
end

function _pyroost_owe
    test -n "$_pyroost_due"; or set -g _pyroost_due moved
end

function _pyroost_moved --on-variable PWD
    test "$PWD" = "$_pyroost_seen"; and return
    _pyroost_look
    test -z "$_pyroost_undo"; and _pyroost_lies_in "$_pyroost_root"; or return 0
    test -e .venv; and test "$_pyroost_real" != "$_pyroost_root"; or _pyroost_ask
end

function _pyroost_look
    set -g _pyroost_seen $PWD
    set -g _pyroost_late ''
    set -g _pyroost_wanted ''
    _pyroost_owe
    builtin pwd -P 2>/dev/null | read -lz real
    set -g _pyroost_real (string replace -r '/?\n\z' / -- "$real" | string collect)
    test -n "$_pyroost_covered"; or _pyroost_is_same_project; or _pyroost_leave
    set -l folder $_pyroost_real
    while string match -q '/*' -- "$folder"
        _pyroost_is_ruled $folder; and set -g _pyroost_wanted 1
        set folder (_pyroost_parent $folder | string collect)
    end
    if test -L .venv; or test -e .venv
        set -g _pyroost_wanted 1
    end
end

function _pyroost_parent
    string replace -r '[^/]*/\z' '' -- $argv
end

function _pyroost_is_ruled
    string replace -q -- \n$argv\n '' "$_pyroost_ruled"
end

function _pyroost_lies_in
    test -n "$argv"; or return 1
    set -l front (string sub -l (string length -- $argv) -- "$_pyroost_real" | string collect)
    test "$front" = "$argv"
end

function _pyroost_is_same_project
    _pyroost_lies_in "$_pyroost_root"; or return 1
    set -l folder $_pyroost_real
    while not contains -- $folder $_pyroost_root $_pyroost_anchor
        _pyroost_is_ruled $folder; and return 1
        for name in @MARKERS@
            test -L $folder$name; or test -e $folder$name; and return 1
        end
        for name in @HINTS@
            test -e $folder$name; or continue
            count $folder{,.}*/{pyvenv.cfg,conda-meta} >/dev/null; and return 1
        end
        set folder (_pyroost_parent $folder | string collect)
    end
    return 0
end

function _pyroost_rules_changed
    set -l line ''
    test -f "$_pyroost_stamp_file" -a -r "$_pyroost_stamp_file"; and read line <$_pyroost_stamp_file
    test "$line" != "$_pyroost_stamp"
end

function _pyroost_is_covered
    test -n "$_OLD_VIRTUAL_PATH$_PYROOST_OLD_PATH"; and return
    not contains -- "$VIRTUAL_ENV" '' $_pyroost_prefix; and return
    test "$CONDA_DEFAULT_ENV" != base; and not contains -- "$CONDA_PREFIX" '' $_pyroost_prefix
end

function _pyroost_leave
    test -n "$_pyroost_undo"; or return 0
    set -g _pyroost_covered ''
    _pyroost_is_covered; and set -g _pyroost_covered 1
    eval $_pyroost_undo
    test -n "$_pyroost_covered"; or set -g _pyroost_undo ''
end

function _pyroost_restore_each -a _new _old
    set -l _name
    for _name in $argv[3..-1]
        _pyroost_restore $_name "$_new" "$_old"
    end
end

function _pyroost_restore -a _name _new _old
    string match -qr '^1:(VIRTUAL_ENV|PYTHONHOME$)' -- $_pyroost_covered:$_name; and return
    set -l _now ''
    set -q $_name; and set _now "=$$_name"
    set -l _value (string split -m 1 = -- $_old)[2]
    if test "$_now" = "$_new"
        if test -z "$_old"
            set -eg $_name
        else if test -z "$_now"
            set -gx $_name $_value
        else
            set -g $_name $_value
        end
    else if string match -q '*PATH' -- $_name; and test -n "$$_name"
        set -l _ours (string split -m 1 = -- $_new)[2]
        set -l _list ":$$_name:"
        if test -n "$_ours"; and string replace -q -- :$_ours: '' $_list
            set -l _between :
            test -z "$_value"; or set _between :$_value:
            set _list (string replace -- :$_ours: $_between $_list | string collect)
            set _list (string split : -- $_list)[2..-2]
        else
            set _list (string split : -- "$$_name")
            set _ours (string split -n : -- "$_ours")
            set _value (string split -n : -- "$_value")
            for _entry in $_ours $_value
                if not contains -- $_entry $_value
                    set -l _place (contains -i -- $_entry $_list); and set -e _list[$_place]
                else if not contains -- $_entry $_ours $_list
                    set -a _list $_entry
                end
            end
        end
        set -g $_name $_list
    end
end

function _pyroost_is_as_asked
    test "$PWD:$VIRTUAL_ENV:$CONDA_PREFIX:$PATH" = "$_pyroost_world"
end

function _pyroost_ask
    set -l reason $_pyroost_due
    set -g _pyroost_world "$PWD:$VIRTUAL_ENV:$CONDA_PREFIX:$PATH"
    set -g _pyroost_late ''
    set -g _pyroost_due ''
    set -l answer (OLDPWD=/ /bin/sh -c @LAUNCHER@ \
        pyroost $PWD "$_pyroost_file" $reason | string collect)
    if string match -q '/*' -- "$answer"
        set -g _pyroost_file $answer
        set -g _pyroost_late 1
        echo @LATE@ >&2
    else
        set -g _pyroost_file ''
        eval $answer
    end
end

function _pyroost_take --on-event fish_preexec
    test -n "$_pyroost_late"; and test -O "$_pyroost_file"; and _pyroost_is_as_asked; or return 0
    read -lz answer <$_pyroost_file
    string match -q '*#end'\n -- "$answer"; or return 0
    set -g _pyroost_late ''
    true >$_pyroost_file
    eval $answer
end

function _pyroost_hold
    set -g _pyroost_undo $argv[1]
    set -g _pyroost_prefix $argv[2]
    set -g _pyroost_root $argv[3]
    set -g _pyroost_anchor $argv[4]
    set -g _pyroost_covered ''
end

function _pyroost_know
    set -g _pyroost_stamp_file $argv[1]
    set -g _pyroost_stamp $argv[2]
    set -g _pyroost_ruled $argv[3]
end

function _pyroost_say
    contains -- "$argv" '' "$_pyroost_said"; or printf 'pyroost: %s\n' "$argv" >&2
    set -g _pyroost_said "$argv"
end

function _pyroost_failed
    _pyroost_leave
    _pyroost_say @FAILED@
end
@INHERITED@
"""
