Get-Payload
Invoke-Installer
Remove-Payload
