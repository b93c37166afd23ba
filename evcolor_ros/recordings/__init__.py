"""Every recording format read as one kind of stream, and frames or streams written out."""
