# Precedes every script that changes a Windows host.
$Installers = "$Root\rollback\installers"
$Bin = "$Root\.pruned"

# Remove-Item would follow junctions, in 5.1. This goes on past a file that is in use, and throws at the end.
function Remove-Entry([IO.FileSystemInfo]$Entry) {
    if ($Entry -is [IO.DirectoryInfo] -and -not (Test-ReparsePoint $Entry)) {
        $failure = $null
        foreach ($child in $Entry.GetFileSystemInfos()) {
            try { $child.Delete() } catch { try { Remove-Entry $child } catch { $failure = $_ } }
        }
        if ($failure) { throw $failure }
    }
    if (-not (Test-ReparsePoint $Entry) -and $Entry.Attributes -band [IO.FileAttributes]::ReadOnly) { $Entry.Attributes = 'Normal' }
    $Entry.Delete()
}

function Remove-Tree([string]$Path) {
    $native = Resolve-Native $Path
    if ([IO.Directory]::Exists($native)) { Remove-Entry ([IO.DirectoryInfo]$native) } elseif ([IO.File]::Exists($native)) { Remove-Entry ([IO.FileInfo]$native) }
}

function Assert-Inside([string]$Path) {
    for ($part = $Path; $part -ne $Root; $part = $part -replace '\\[^\\]*$') {
        if (-not $part.StartsWith("$Root\") -or (Test-Link $part)) { throw "$Path leads out of $Root, so it is left alone" }
    }
}

# Moved first, so that no half of it is ever taken for a whole. Windows moves no folder with a file that is open.
function Move-ToBin([string]$Path) {
    $place = "$Bin\$([Guid]::NewGuid().ToString('N').Substring(0, 8))"
    try { [IO.Directory]::Move((Resolve-Native $Path), (Resolve-Native $place)); $true } catch { $false }
}

function Clear-Bin {
    try { Remove-Tree $Bin; $true } catch { $false }
}

# Before the change that it names, so that `uninstall` knows of one that was cut short. See snapshot/install_record.py.
function Add-ToInstallRecord([string]$Kind, [string]$Name) {
    New-OwnFolder $Root
    $lines = @(Read-Lines "$Root\installed")
    if ($lines -and $lines[0] -ne 'format 1') { throw "$Root\installed is damaged, or from a newer version of provision" }
    if ("$Kind $Name" -notin $lines) {
        [IO.File]::AppendAllText((Resolve-Native "$Root\installed"), $(if (-not $lines) { "format 1`n" }) + "$Kind $Name`n")
    }
}

# After an installer that has installed nothing. What someone installs later is then not taken for provision's.
function Remove-FromInstallRecord([string]$Kind, [string]$Name) {
    Write-Text "$Root\installed" ((@(Read-Lines "$Root\installed") -ne "$Kind $Name" | ForEach-Object { "$_`n" }) -join '')
}

# Puts back the logins that secrets.py has taken out of addresses. Windows can log the arguments of every cmdlet,
# so the result may go only to .NET, to operators and to these scripts' own functions.
function Restore-Secrets([string]$Text) {
    $logins = "$Secrets" -split "`n"
    for ($number = 0; $number -lt $logins.Count; $number++) { $Text = $Text.Replace("provision-secret-$number-", $logins[$number]) }
    $Text
}

function Get-Proxy([Uri]$Address) {
    $variables = $Given.Variables
    $bypassed = "$($variables.no_proxy)" -split ',' | Where-Object { $_ -and ".$($Address.Host)".EndsWith('.' + $_.TrimStart('.')) }
    if (-not $variables.https_proxy) { return [Net.WebRequest]::DefaultWebProxy }
    if ($bypassed) { return $null }
    $through = [Uri]$variables.https_proxy
    $proxy = New-Object Net.WebProxy ('{0}://{1}:{2}' -f $through.Scheme, $through.Host, $through.Port)
    if ($through.UserInfo) { $proxy.Credentials = Get-Login $through }
    $proxy
}

function Get-Login([Uri]$Address) {
    $name, $password = (Restore-Secrets $Address.UserInfo) -split ':', 2
    [Net.NetworkCredential]::new([Uri]::UnescapeDataString($name), [Uri]::UnescapeDataString("$password"))
}

# Goes on from the end of the file. Invoke-WebRequest cannot, in 5.1.
function Receive-Rest([Uri]$Address, [IO.FileStream]$File) {
    $request = [Net.WebRequest]::Create($Address)
    if (-not $Address.IsFile) {
        $request.Proxy = Get-Proxy $Address
        $request.ReadWriteTimeout = 120000
        if ($Address.UserInfo) { $request.Credentials = Get-Login $Address }
        if ($File.Length) { $request.AddRange([long]$File.Length) }
    }
    $response = $request.GetResponse()
    try {
        if ([int]$response.StatusCode -ne 206) { $File.SetLength(0) }
        $File.Position = $File.Length
        $total, $shown = ($File.Length + $response.ContentLength), 0
        $stream, $buffer = $response.GetResponseStream(), (New-Object byte[] 1MB)
        while ($count = $stream.Read($buffer, 0, $buffer.Length)) {
            $File.Write($buffer, 0, $count)
            if ($response.ContentLength -gt 0 -and ($percent = [Math]::Floor(100 * $File.Length / $total)) -gt $shown) {
                $shown = $percent
                "# $percent.0%"
            }
        }
        if ($File.Length -lt $total) { throw 'the download was cut short' }
    } finally { $response.Close() }
}

function Receive-File([Uri]$Address, [string]$Path) {
    [Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor 'Tls12'
    $file = [IO.File]::Open((Resolve-Native "$Path.part"), 'OpenOrCreate')
    try {
        for ($failures = 0; ; ) {
            $before = $file.Length
            try { Receive-Rest $Address $file; break } catch {
                $reason = $_.Exception.GetBaseException()
                $status = [int]$reason.Response.StatusCode
                if ($status -eq 416) { $file.SetLength(0) } elseif ($status -in 400..499) { $failures = 3 }
                if ($file.Length -le $before -and ++$failures -ge 4) { throw "$($Address.Host) did not deliver $($Address.Segments[-1]): $($reason.Message)" }
                Start-Sleep -Seconds $failures
            }
        }
    } finally { $file.Dispose() }
    Move-Item -LiteralPath "$Path.part" -Destination $Path -Force
}

function Get-Objection([string]$Path) {
    if ($Given.Sha256 -and ($found = (Get-FileHash -LiteralPath $Path -Algorithm SHA256).Hash) -ne $Given.Sha256) {
        "has the SHA-256 $($found.ToLower()), but the catalog says $($Given.Sha256)"
    }
    if ($Given.Signer) {
        $signature = Get-AuthenticodeSignature -LiteralPath $Path
        $subject = $signature.SignerCertificate.Subject
        if ($signature.Status -ne 'Valid' -or $subject -cnotmatch "^CN=$([regex]::Escape($Given.Signer))(,|$)") {
            "must be signed by $($Given.Signer), but its signature is $($signature.Status) ($subject)"
        }
    }
}

# Leaves Given.File there and checked, or throws.
function Get-Payload {
    New-OwnFolder "$Root\downloads"
    if ($Given.Url -and (-not (Test-Path -LiteralPath $Given.File) -or (Get-Objection $Given.File))) {
        Receive-File $Given.Url $Given.File
    }
    if ($objection = Get-Objection $Given.File) {
        Remove-Tree $Given.File
        throw "$($Given.File -replace '.*\\') $objection. It was thrown away"
    }
}

function Wait-Installer($Process, [string]$Name, [string]$Advice) {
    if (-not $Process.WaitForExit($Given.Minutes * 60000)) {
        $null = Invoke-Program "$env:SystemRoot\System32\taskkill.exe" '/T', '/F', '/PID', $Process.Id
        throw "$Name was still running after $($Given.Minutes) minutes, and was stopped$Advice"
    }
}

# Runs Given.File with Given.Arguments, in which @LOGS@ stands for a folder.
# Given.Success, Given.Reboot and Given.Warn list its known exit codes. Whether it has worked is read back afterwards.
function Invoke-Installer([string[]]$More = @()) {
    'Running the installer'
    $name, $logs = ($Given.File -replace '.*\\'), "$Root\installer-logs"
    Remove-Tree $logs
    New-OwnFolder $logs
    Remove-Tree "$Root\rebooted-into"
    $arguments = @($Given.Arguments -replace '@LOGS@', $logs) + $More
    # Not -Wait, which also waits for whatever the installer leaves running.
    $process = Start-Process -FilePath (Resolve-Native $Given.File) -ArgumentList $arguments -PassThru
    # Unless its handle has been read, 5.1 loses the exit code.
    $null = $process.Handle
    Wait-Installer $process $name ". Its log is in $logs"
    $code = $process.ExitCode
    "It ended with $code"
    if ($code -in $Given.Reboot) {
        # With the boot that it was asked in, so that any reboot settles it.
        Write-Text "$Root\reboot-asked-in" (Get-BootId)
    } elseif ($code -in $Given.Warn) {
        "provision-warning $name asks for a reboot, to replace files that were in use. Reboot the host when it is free"
    } elseif ($code -notin $Given.Success) {
        'installer-code {0} (0x{0:X8})' -f $code
    }
    Get-Children $logs | ForEach-Object { try { (Read-Text $_) -split "`r?`n" -match '\b(error|fail|reboot detected)' } catch { } } |
        Select-Object -Last 20 | ForEach-Object { "installer-log $($_.Trim())" }
}

# With the display driver alone, the card's HDMI and DisplayPort would lose their sound.
function Get-AudioPackage {
    if (Get-CimInstance Win32_PnPEntity -Filter "DeviceID LIKE 'HDAUDIO\\FUNC_01&VEN_10DE%'") { 'HDAudio.Driver' }
}

function Remove-Payload {
    Remove-Item -LiteralPath $Given.File -Force -ErrorAction SilentlyContinue
}

function Backup-MachineVariable([string]$Name, [string]$Value) {
    New-OwnFolder "$Root\backups"
    Write-Text "$Root\backups\$Name-$([DateTime]::UtcNow.Ticks).txt" $Value
}

# .NET's own setter would expand the value, and setx would cut it short.
function Set-MachineVariable([string]$Name, [string]$Value) {
    $kind = if ($Name -eq 'Path' -or $Value.Contains('%')) { 'ExpandString' } else { 'String' }
    $null = New-ItemProperty -LiteralPath $MachineEnvironment -Name $Name -Value $Value -PropertyType $kind -Force
}

function Expand-Entry([string]$Entry) { [Environment]::ExpandEnvironmentVariables($Entry).Trim(' "'.ToCharArray()).TrimEnd('\') }

# The other entries stay as they are written.
function Remove-PathEntries([string[]]$Folders) {
    $before = [string](Get-RegistryValue $MachineEnvironment Path)
    $after = @($before.Split(';') | Where-Object { (Expand-Entry $_) -notin $Folders }) -join ';'
    if ($after -cne $before) {
        Backup-MachineVariable Path $before
        Set-MachineVariable Path $after
    }
}
