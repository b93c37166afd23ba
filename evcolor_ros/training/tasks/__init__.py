"""What each preset trains, and with which loss."""
