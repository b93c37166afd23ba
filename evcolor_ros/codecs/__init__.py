"""Message bytes to and from events and images, for bags and topics alike."""
