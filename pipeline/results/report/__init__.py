"""The HTML pages: a report for each case, and an index for a cohort."""
