Remove-PathEntries $Given.Folders
