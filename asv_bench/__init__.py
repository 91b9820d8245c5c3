"""The airspeed-velocity suite, its plugins and its installer. See docs/asv.md."""
