# Prints each process that runs from one of Given.Folders, names one on its command line, or has loaded a DLL of one.
$pattern = '(' + (@($Given.Folders | ForEach-Object { [regex]::Escape($_) }) -join '|') + ')(\\|"|\s|$)'
$modules = @{}
foreach ($process in Get-Process) {
    try { $modules[[long]$process.Id] = @($process.Modules | ForEach-Object { $_.FileName }) } catch { }
}
foreach ($process in Get-CimInstance Win32_Process) {
    $paths = @($process.ExecutablePath, $process.CommandLine) + $modules[[long]$process.ProcessId]
    if (@($paths -replace '/', '\') -match $pattern) { "user $(Format-Process $process)" }
}
'provision-users-end'
