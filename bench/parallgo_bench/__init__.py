"""parallgo against its peers: what `parallgo bench` and the asv suite both measure."""
