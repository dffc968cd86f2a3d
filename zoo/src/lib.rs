//! MXNet's model zoo and the mxrs command.
