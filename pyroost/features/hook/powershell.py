"""The hook in PowerShell's language. ``texts`` gives the rules that it keeps.

PowerShell has a timed wait of its own, and on Windows no sh, so it needs no launcher.
"""

POWERSHELL = r"""
$env:@NOTE_VARIABLE@ = Join-Path ([IO.Path]::GetTempPath()) "@NOTE_NAME@$PID-$(Get-Random)"
if (-not (Test-Path Variable:global:_pyroost)) {
    $global:_pyroost = @{
        prompt = $function:prompt
        read = Get-Content Function:PSConsoleHostReadLine -ErrorAction Ignore
    }
    function global:prompt {
        $succeeded = $?
        _pyroost_hook
        if (-not $succeeded) { Write-Error failed -ErrorAction Ignore }  # gives $? back
        & $_pyroost.prompt
    }
    if ($_pyroost.read) {
        function global:PSConsoleHostReadLine { & $_pyroost.read; _pyroost_take }
    }
}
'seen', 'real', 'wanted', 'world', 'late', 'said', 'stampFile', 'action',
'undo', 'prefix', 'root', 'anchor', 'covered' | ForEach-Object { $_pyroost[$_] = $null }
$_pyroost.due, $_pyroost.stamp, $_pyroost.ruled = 'anew', 'unknown', ''
$_pyroost.slash = [IO.Path]::DirectorySeparatorChar
$_pyroost.case = if ($_pyroost.slash -eq '/') { 'Ordinal' } else { 'OrdinalIgnoreCase' }

function global:_pyroost_here { (Get-Location -PSProvider FileSystem).ProviderPath }
function global:_pyroost_world {
    "$(_pyroost_here):${env:VIRTUAL_ENV}:${env:CONDA_PREFIX}:${env:PATH}"
}

function global:_pyroost_hook {
    _pyroost_listen
    if ((_pyroost_here) -cne $_pyroost.seen) { _pyroost_look }
    if (-not $_pyroost.undo) { $_pyroost.root = $null }
    if ([IO.File]::Exists($env:@NOTE_VARIABLE@)) { $_pyroost.due = 'anew' }
    if ($_pyroost.covered) {
        if (_pyroost_is_covered) { return }
        _pyroost_leave
        _pyroost_owe
    } elseif ($_pyroost.late -and (_pyroost_world) -cne $_pyroost.world) {
        _pyroost_owe
    }
    if (-not $_pyroost.due) {
        _pyroost_take
    } elseif ($_pyroost.due -eq 'anew' -or $_pyroost.wanted -or (_pyroost_rules_changed)) {
        _pyroost_ask
    } else {
        $_pyroost.due = $_pyroost.said = $null
    }
}

# At each prompt, since an action that the user sets replaces ours. Theirs is called after ours.
function global:_pyroost_listen {
    $commands = $ExecutionContext.InvokeCommand
    if (-not $commands.PSObject.Properties['LocationChangedAction']) { return }
    $theirs = $commands.LocationChangedAction
    if ($theirs -and $theirs.GetInvocationList() -contains $_pyroost.action) { return }
    $commands.LocationChangedAction = { _pyroost_moved }
    $_pyroost.action = $commands.LocationChangedAction
    $commands.LocationChangedAction = [Delegate]::Combine($_pyroost.action, $theirs)
}

function global:_pyroost_owe { if (-not $_pyroost.due) { $_pyroost.due = 'moved' } }

function global:_pyroost_moved {
    if ((_pyroost_here) -ceq $_pyroost.seen) { return }
    _pyroost_look
    if (-not $_pyroost.undo -and (_pyroost_lies_in $_pyroost.root)) {
        $isNested = $_pyroost.real -cne $_pyroost.root -and (_pyroost_has $_pyroost.real .venv)
        if (-not $isNested) { _pyroost_ask }
    }
}

function global:_pyroost_look {
    $_pyroost.seen = _pyroost_here
    $_pyroost.late = $null
    _pyroost_owe
    $_pyroost.real = _pyroost_closed (_pyroost_resolve $_pyroost.seen 40)
    if (-not $_pyroost.covered -and -not (_pyroost_is_same_project)) { _pyroost_leave }
    $_pyroost.wanted = _pyroost_has $_pyroost.real .venv
    for ($folder = $_pyroost.real; $folder; $folder = _pyroost_parent $folder) {
        if (_pyroost_is_ruled $folder) { $_pyroost.wanted = $true }
    }
}

function global:_pyroost_resolve($path, $links) {
    Set-StrictMode -Off  # before PowerShell 7.2 there is no LinkTarget
    $parent = [IO.Path]::GetDirectoryName($path)
    if (-not $parent) { return $path }
    $parent = _pyroost_resolve $parent $links
    $path = [IO.Path]::GetFullPath([IO.Path]::Combine($parent, [IO.Path]::GetFileName($path)))
    $target = [IO.DirectoryInfo]::new($path).LinkTarget
    if (-not $target -or -not $links) { return $path }
    _pyroost_resolve ([IO.Path]::Combine($parent, $target)) ($links - 1)
}

function global:_pyroost_closed($path) {
    if ($path) { $path.TrimEnd($_pyroost.slash) + $_pyroost.slash }
}
function global:_pyroost_parent($folder) {
    _pyroost_closed ([IO.Path]::GetDirectoryName([IO.Path]::GetDirectoryName($folder + '.')))
}
function global:_pyroost_has($folder, $name) {
    [IO.File]::Exists($folder + $name) -or [IO.Directory]::Exists($folder + $name)
}
function global:_pyroost_is_ruled($folder) {
    $_pyroost.ruled.IndexOf("`n$folder`n", [StringComparison]$_pyroost.case) -ge 0
}
function global:_pyroost_lies_in($folder) {
    $folder -and $_pyroost.real.StartsWith($folder, [StringComparison]$_pyroost.case)
}

function global:_pyroost_is_same_project {
    if (-not (_pyroost_lies_in $_pyroost.root)) { return $false }
    $folder = $_pyroost.real
    while ($folder.Length -gt $_pyroost.root.Length -and $folder -cne $_pyroost.anchor) {
        if (_pyroost_is_ruled $folder) { return $false }
        foreach ($name in -split '@MARKERS@') {
            if (_pyroost_has $folder $name) { return $false }
        }
        if (-split '@HINTS@' | Where-Object { _pyroost_has $folder $_ }) {
            foreach ($each in Get-ChildItem -LiteralPath $folder -Force -Name -ErrorAction Ignore) {
                if (_pyroost_has $folder $each/pyvenv.cfg) { return $false }
                if (_pyroost_has $folder $each/conda-meta) { return $false }
            }
        }
        $folder = _pyroost_parent $folder
    }
    $true
}

function global:_pyroost_rules_changed {
    $line = ''
    if ([IO.File]::Exists($_pyroost.stampFile)) {
        $line = "$(Get-Content -LiteralPath $_pyroost.stampFile -First 1 -ErrorAction Ignore)"
    }
    $line -cne $_pyroost.stamp
}

function global:_pyroost_is_covered {
    $env:_OLD_VIRTUAL_PATH -or (Test-Path Variable:global:_PYROOST_OLD_PATH) -or
    ($env:VIRTUAL_ENV -and $env:VIRTUAL_ENV -cne $_pyroost.prefix) -or
    ($env:CONDA_PREFIX -and $env:CONDA_PREFIX -cne $_pyroost.prefix -and
        $env:CONDA_DEFAULT_ENV -cne 'base')
}

function global:_pyroost_leave {
    if (-not $_pyroost.undo) { return }
    $_pyroost.covered = _pyroost_is_covered
    Invoke-Expression $_pyroost.undo
    if (-not $_pyroost.covered) { $_pyroost.undo = $null }
}

function global:_pyroost_restore_each($new, $old) {
    foreach ($name in $args) { _pyroost_restore $name $new $old }
}

function global:_pyroost_restore($name, $new, $old) {
    if ($_pyroost.covered -and $name -cmatch '^(VIRTUAL_ENV|PYTHONHOME$)') { return }
    $now = "$([Environment]::GetEnvironmentVariable($name))"
    $new, $value = ($new -replace '^='), ($old -replace '^=')
    if ($now -cne $new) {
        if ($name -notlike '*PATH' -or -not $now) { return }
        $colon = "$([IO.Path]::PathSeparator)"
        $list = "$colon$now$colon"
        $place = $list.IndexOf("$colon$new$colon", [StringComparison]::Ordinal)
        if ($new -and $place -ge 0) {
            $between = if ($value) { "$value$colon" } else { '' }
            $list = $list.Remove($place + 1, $new.Length + 1).Insert($place + 1, $between)
            $value = $list -replace "^$colon|$colon\z"
        } else {
            $list, $ours, $former = $now.Split($colon), $new.Split($colon), $value.Split($colon)
            $kept = @($list | Where-Object { $_ -cin $former -or $_ -cnotin $ours })
            $back = @($former | Where-Object { $_ -and $_ -cnotin $ours + $list })
            $value = ($kept + $back) -join $colon
        }
    }
    if ($value) { Set-Item -LiteralPath Env:$name $value }
    else { Remove-Item -LiteralPath Env:$name -ErrorAction Ignore }
}

function global:_pyroost_ask {
    $clock = [Diagnostics.Stopwatch]::StartNew()
    $reason = $_pyroost.due
    $_pyroost.world = _pyroost_world
    $_pyroost.late = $_pyroost.due = $null
    Remove-Item -LiteralPath $env:@NOTE_VARIABLE@ -ErrorAction Ignore
    $start = [Diagnostics.ProcessStartInfo]::new(@PYTHON@, @ARGUMENTS@ + " --answer $reason")
    $start.UseShellExecute = $false
    $start.WorkingDirectory = [IO.Path]::GetPathRoot(@PYTHON@)
    $start.RedirectStandardInput = $true
    $start.RedirectStandardOutput = $true
    $start.RedirectStandardError = $true
    $start.EnvironmentVariables['@FOLDER_VARIABLE@'] = $_pyroost.seen
    try { $process = [Diagnostics.Process]::Start($start) } catch { return _pyroost_failed }
    $_pyroost.late = $process.StandardOutput.ReadToEndAsync()
    $left = [int][Math]::Max(0, 1000 * @WAIT@ - $clock.ElapsedMilliseconds)
    if ($_pyroost.late.Wait($left)) { _pyroost_take } else { [Console]::Error.WriteLine(@LATE@) }
}

function global:_pyroost_take {
    if ($_pyroost.late -and $_pyroost.late.IsCompleted -and (_pyroost_world) -ceq $_pyroost.world) {
        $answer = $_pyroost.late.Result
        $_pyroost.late = $null
        if ($answer) { Invoke-Expression $answer } else { _pyroost_failed }
    }
}

function global:_pyroost_hold {
    $_pyroost.undo, $_pyroost.prefix, $_pyroost.root, $_pyroost.anchor = $args
    $_pyroost.covered = $null
}
function global:_pyroost_know { $_pyroost.stampFile, $_pyroost.stamp, $_pyroost.ruled = $args }
function global:_pyroost_say($message) {
    if ($message -and $message -cne $_pyroost.said) {
        [Console]::Error.WriteLine("pyroost: $message")
    }
    $_pyroost.said = $message
}
function global:_pyroost_failed { _pyroost_leave; _pyroost_say @FAILED@ }
_pyroost_listen
@INHERITED@
"""
