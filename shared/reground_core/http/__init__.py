"""HTTP for every service: the guarded application, and the client that calls one."""
