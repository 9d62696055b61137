# Replaces the record with Given.Record. Of the kept installers, those of Given.Versions stay.
$folder = "$Root\rollback"
New-OwnFolder $folder
$new, $record = (Resolve-Native "$folder\.record"), (Resolve-Native "$folder\record.json")
$bytes, $file = [Text.Encoding]::UTF8.GetBytes($Given.Record), [IO.File]::Create($new)
try { $file.Write($bytes, 0, $bytes.Length); $file.Flush($true) } finally { $file.Dispose() }
if ([IO.File]::Exists($record)) { [IO.File]::Replace($new, $record, [NullString]::Value) } else { [IO.File]::Move($new, $record) }

# The installer that ran last is named after the driver that it turned out to install.
foreach ($path in Get-Children $Installers 'after-*.exe') {
    if ($Given.AwaitsReboot) { continue }
    $labelled = "$Installers\$($Given.Label).exe"
    if ($Given.Label -and -not (Test-Path -LiteralPath $labelled)) { Move-Item -LiteralPath $path -Destination $labelled } else { Remove-Tree $path }
}
Get-Children $Installers '[0-9]*.exe' | Where-Object { ($_ -replace '.*\\|\.exe$') -notin $Given.Versions } | ForEach-Object { Remove-Tree $_ }
