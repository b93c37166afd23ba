"""Recent events, their time bins and the noise gate."""
