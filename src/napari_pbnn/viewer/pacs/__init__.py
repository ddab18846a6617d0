"""The dialogs that open studies from an archive, and send results to it."""
