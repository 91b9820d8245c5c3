site_name: parallgo
site_description: STL-style parallel algorithms for Python, on CUDA, OpenCL and all CPU cores
# So that the built pages also open straight from the disk.
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [assets/site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

watch: [parallgo]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_", "!^allocator$"]
            heading_level: 3
            line_length: 200
            members_order: source
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Quick start: index.md
  - Guide:
      - calls.md
      - functions.md
      - composition.md
      - recording.md
      - recipes.md
      - numbers.md
      - devices.md
      - memory.md
      - host-data.md
      - dask.md
      - examples.md
      - troubleshooting.md
      - limits.md
  - Coming from:
      - NumPy: from-numpy.md
      - CuPy: from-cupy.md
      - C++ and Thrust: from-cpp.md
  - Reference:
      - Index: reference/index.md
      - reference/core.md
      - reference/search.md
      - reference/select.md
      - reference/segments.md
      - reference/sort.md
      - reference/order-statistics.md
      - reference/sorted.md
      - reference/windows.md
      - reference/random.md
      - reference/arrays.md
      - reference/devices.md
      - language.md
      - accuracy.md
  - Benchmarks:
      - benchmarks.md
      - fairness.md
      - asv.md
      - Everyday calls:
          - An H100 and 16 cores: results/h100-everyday.md
          - Two cores: results/two-cores-everyday.md
      - Grouping, selection, windows and random numbers:
          - An H200: results/h200-analytics.md
          - Two cores: results/two-cores-analytics.md
      - Recorded programs:
          - An H200: results/h200-recorded.md
          - Two cores: results/two-cores-recorded.md
      - An H200 and 16 cores:
          - Sum, scan and saxpy: results/h200.md
          - The other algorithms: results/h200-family.md
          - Functions and axes: results/h200-functions.md
          - Host data: results/h200-host.md
          - Dask: results/h200-dask.md
      - Two cores:
          - Sum, scan and saxpy: results/two-cores.md
          - The other algorithms: results/two-cores-family.md
          - Functions and axes: results/two-cores-functions.md
          - Host data: results/two-cores-host.md
          - Dask: results/two-cores-dask.md
  - Contributing:
      - architecture.md
      - kernels.md
      - new-algorithm.md
      - new-backend.md
      - testing.md
