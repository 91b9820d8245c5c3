"""The backend protocol, devices and arrays, and how other libraries' arrays become inputs."""
