// Places in the tile of a single-pass reduce or scan, which warp_scan.h draws.

#define WARP_TILE (RUNS * 32 * WIDTH)

// Past the end of the tile, its last element is repeated.
DEVICE int clamped(int at, int count) { return at < count ? at : count - 1; }
