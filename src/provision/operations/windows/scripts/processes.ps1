# Precedes the scripts that name processes.

# Empty for a process that has ended, or that Windows protects.
function Invoke-OwnerMethod($Process, [string]$Method) {
    Invoke-CimMethod -InputObject $Process -MethodName $Method -ErrorAction SilentlyContinue
}

function Format-Process($Process) {
    $details = "pid $($Process.ProcessId)", (Invoke-OwnerMethod $Process GetOwner).User | Where-Object { $_ }
    "$($Process.Name) ($($details -join ', '))"
}
