"""Running a job, and deciding its outcome."""
