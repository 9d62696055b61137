# Precedes every script for Windows. All of them keep to PowerShell 5.1, and read no translated text.
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
$Root = 'C:\ProgramData\provision'
$MachineEnvironment = 'HKLM:\SYSTEM\CurrentControlSet\Control\Session Manager\Environment'
# With a package's name at its end, an entry among the installed programs.
$NvidiaPackageKey = 'HKLM:\SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall\{B2FE1952-0186-46C3-BAEC-A80AA35AC5B8}_'
# The login screen makes this key at each boot, once Windows has finished its updates.
$LoginScreenKey = 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon\AutoLogonChecked'

# .NET does not know PowerShell's drives or its current folder.
function Resolve-Native([string]$Path) {
    $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Path)
}

function Get-RegistryValue([string]$Key, [string]$Name) {
    $item = Get-Item -LiteralPath $Key -ErrorAction SilentlyContinue
    if ($item) { $item.GetValue($Name, $null, 'DoNotExpandEnvironmentNames') }
}

function Get-Children([string]$Folder, [string]$Pattern = '*') {
    Get-ChildItem -LiteralPath $Folder -Force -ErrorAction SilentlyContinue |
        Where-Object { $_.Name -like $Pattern } | ForEach-Object { "$Folder\$($_.Name)" }
}

function Read-Text([string]$Path) {
    if (Test-Path -LiteralPath $Path -PathType Leaf) { [IO.File]::ReadAllText((Resolve-Native $Path)) } else { '' }
}

function Read-Lines([string]$Path) {
    (Read-Text $Path) -split "`r?`n" -ne ''
}

function Write-Text([string]$Path, [string]$Text) {
    [IO.File]::WriteAllText((Resolve-Native $Path), $Text)
}

function Get-BootTime {
    (Get-CimInstance Win32_OperatingSystem).LastBootUpTime.ToUniversalTime().ToString('o')
}

# Windows' count of its boots. The time moves with each correction of the clock, so it serves only where that is missing.
function Get-BootId {
    $count = Get-RegistryValue 'HKLM:\SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters' BootId
    if ($null -ne $count) { "$count" } else { Get-BootTime }
}

# Not through PowerShell's own call, which in 5.1 loses quotes, and takes any line on stderr for an error.
function Start-Program([string]$Path, [string[]]$Arguments) {
    $start = New-Object Diagnostics.ProcessStartInfo (Resolve-Native $Path)
    $start.Arguments = ($Arguments | ForEach-Object { '"' + ($_ -replace '(\\*)"', '$1$1\"' -replace '(\\+)$', '$1$1') + '"' }) -join ' '
    $start.WorkingDirectory = (Get-Location -PSProvider FileSystem).ProviderPath
    $start.UseShellExecute = $false
    $start.CreateNoWindow = $start.RedirectStandardOutput = $start.RedirectStandardError = $true
    $start.StandardOutputEncoding = $start.StandardErrorEncoding = [Text.Encoding]::UTF8
    [Diagnostics.Process]::Start($start)
}

function Invoke-Program([string]$Path, [string[]]$Arguments, [int]$Seconds = 120) {
    $process = Start-Program $Path $Arguments
    $streams = $process.StandardOutput.ReadToEndAsync(), $process.StandardError.ReadToEndAsync()
    $ended = $process.WaitForExit($Seconds * 1000)
    if (-not $ended) { $process.Kill() }
    $output = $streams | ForEach-Object { if ($_.Wait(5000)) { $_.Result } }
    @{ Code = $(if ($ended) { $process.ExitCode } else { 124 }); Output = $output -join "`n" }
}

function Invoke-Tool([string]$Name, [string[]]$Arguments) {
    $result = Invoke-Program "$env:SystemRoot\System32\$Name" $Arguments
    if ($result.Code -ne 0) { throw "$Name ended with $($result.Code): $($result.Output)" }
    $result.Output
}

function Test-Link([string]$Path) {
    $folder = New-Object IO.DirectoryInfo (Resolve-Native $Path)
    $folder.Exists -and ($folder.Attributes -band [IO.FileAttributes]::ReparsePoint)
}

# Any user can create a folder in ProgramData, and by default add files to one. SYSTEM runs what is in this one.
function Test-OwnRoot {
    if (-not (Test-Path -LiteralPath $Root) -or (Test-Link $Root)) { return $false }
    $access = Get-Acl -LiteralPath $Root
    # A grant of more than reading and running, to others than Administrators and SYSTEM.
    $loose = '\(A;[^;]*;(?!(0x1200a9|(FR|FX|GR|GX)+);)[^;]*;;;(?!(BA|SY)\))'
    $access.AreAccessRulesProtected -and $access.Sddl -match '^O:(BA|SY)' -and $access.Sddl -notmatch $loose
}

# An empty folder can still be taken over.
function Test-ForeignRoot {
    -not (Test-OwnRoot) -and ((Test-Link $Root) -or (Get-Children $Root))
}

function New-OwnFolder([string]$Path) {
    if (-not (Test-OwnRoot)) {
        if (-not (Test-Path -LiteralPath $Root)) { $null = New-Item -ItemType Directory -Path $Root }
        if (Test-ForeignRoot) {
            throw "$Root is writable by users other than administrators, so nothing in it is trusted. Remove it"
        }
        $null = Invoke-Tool icacls.exe $Root, '/setowner', '*S-1-5-32-544'
        $null = Invoke-Tool icacls.exe $Root, '/reset'
        Set-Access $Root '*S-1-5-32-545:(OI)(CI)RX'
        if (Get-Children $Root) { throw "another program wrote into $Root while it was being made. Remove it" }
    }
    if (-not (Test-Path -LiteralPath $Path)) { $null = New-Item -ItemType Directory -Force -Path $Path }
}

# Administrators and SYSTEM, and then only these grants.
function Set-Access([string]$Path, [string[]]$Grants = @()) {
    $null = Invoke-Tool icacls.exe (@($Path, '/inheritance:r', '/grant:r', '*S-1-5-32-544:(OI)(CI)F', '*S-1-5-18:(OI)(CI)F') + $Grants)
}

function Test-ReparsePoint([IO.FileSystemInfo]$Entry) {
    [bool]($Entry.Attributes -band [IO.FileAttributes]::ReparsePoint)
}

# The number of the generation that this environment's junction leads to, if it leads to one of its own.
function Get-LinkedGeneration([string]$Name) {
    if (-not (Test-Link "$Root\envs\$Name")) { return $null }
    $target = [string](Get-Item -LiteralPath "$Root\envs\$Name" -ErrorAction SilentlyContinue).Target
    $isOwn = $target -match '^(.*)[\\/](0|[1-9]\d{0,8})[\\/]?$' -and $Matches[1] -eq (Resolve-Native "$Root\generations\$Name")
    if ($isOwn) { [int]$Matches[2] } else { $null }
}

# In bytes, or null if that takes too long or cannot be read. Get-ChildItem would follow junctions, in 5.1.
function Measure-Tree([string]$Path, [int]$Seconds) {
    $clock, $total, $folders = [Diagnostics.Stopwatch]::StartNew(), [long]0, (New-Object Collections.Stack)
    $folders.Push([IO.DirectoryInfo](Resolve-Native $Path))
    try {
        while ($folders.Count) {
            if ($clock.Elapsed.TotalSeconds -gt $Seconds) { return $null }
            foreach ($entry in $folders.Pop().GetFileSystemInfos()) {
                if ($entry.Attributes -band [IO.FileAttributes]::ReparsePoint) { continue }
                if ($entry -is [IO.DirectoryInfo]) { $folders.Push($entry) } else { $total += $entry.Length }
            }
        }
    } catch { return $null }
    $total
}

# The size, time and path of each file of a generation's packages, but for bytecode, which Python makes again.
function Get-Manifest([string]$Generation) {
    $folders, $skipped = (New-Object Collections.Stack), ((Resolve-Native $Generation).Length + 1)
    'Scripts', 'Lib\site-packages' | ForEach-Object { [IO.DirectoryInfo](Resolve-Native "$Generation\$_") } |
        Where-Object { $_.Exists } | ForEach-Object { $folders.Push($_) }
    while ($folders.Count) {
        # A folder whose path is too long for 5.1 is left out, at the build and afterwards alike.
        $entries = try { $folders.Pop().GetFileSystemInfos() } catch { @() }
        foreach ($entry in $entries) {
            if ($entry -is [IO.FileInfo]) {
                "$($entry.Length) $($entry.LastWriteTimeUtc.Ticks) $($entry.FullName.Substring($skipped))"
            } elseif ($entry.Name -ne '__pycache__' -and -not ($entry.Attributes -band [IO.FileAttributes]::ReparsePoint)) {
                $folders.Push($entry)
            }
        }
    }
}

# The host lock is a lease, since Windows keeps the shell of a dead controller for hours. Its file has three lines:
# the holder, and the boot and the second of its last renewal. Those seconds do not follow the clock.
$LockFile = "$Root\lock\holder"

function Get-SecondsSinceBoot { [long]([Diagnostics.Stopwatch]::GetTimestamp() / [Diagnostics.Stopwatch]::Frequency) }

function Read-Lease([IO.FileStream]$File) {
    $holder, $boot, $renewed = (New-Object IO.StreamReader $File).ReadToEnd() -split "`n"
    $age = (Get-SecondsSinceBoot) - ($renewed -as [long])
    @{ holder = $holder; is_taken = $boot -eq (Get-BootId) -and $age -ge 0 -and $age -lt 45 }
}

function Open-Lease([string]$Mode) {
    for ($tries = 1; ; $tries++) {
        try { return [IO.File]::Open((Resolve-Native $LockFile), $Mode, 'ReadWrite', 'None') } catch [IO.IOException] {
            if ($tries -ge 50) { throw }
            Start-Sleep -Milliseconds 100
        }
    }
}

function Find-NvidiaSmi {
    "$env:SystemRoot\System32\nvidia-smi.exe", "$env:ProgramFiles\NVIDIA Corporation\NVSMI\nvidia-smi.exe" |
        Where-Object { Test-Path -LiteralPath $_ } | Select-Object -First 1
}
