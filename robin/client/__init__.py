"""What an app's code calls: the job decorator, pushes, and the handles that they return."""
