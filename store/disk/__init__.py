"""What usagetop keeps on disk."""
