"""General statistics: confidence intervals, sample sizes, the t-test and the logistic function."""
