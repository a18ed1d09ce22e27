"""Where Python environments live and how to recognise them. Synchronous; no Trio."""
