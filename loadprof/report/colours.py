"""One colour for each stage, wherever it is shown. They stand out on light and on dark."""

STAGE_COLOURS = {
    "sampler": "#8a8a8a",
    "read": "#3a87d7",
    "decode": "#e68a00",
    "augment": "#2aa876",
    "dataset": "#56b4e9",
    "collate": "#c9b400",
    "ipc": "#cc79a7",
    "pin": "#d55e00",
    "startup": "#8f7fe8",
}
