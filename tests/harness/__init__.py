"""What the black-box tests share. docs/testing.md has the overview."""
