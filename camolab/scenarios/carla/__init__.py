"""CARLA: its stored frames as a scene, and its client, which is imported only when it is used."""
