"""Frames, tone mapping, AOV visualization, contact sheets and video."""
