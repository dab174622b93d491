"""Options, progress and messages. Nothing here imports torch until a command runs."""
