"""MiniWoB: web pages that nobody here wrote, driven through the browser adapter."""
