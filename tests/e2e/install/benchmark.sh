# The benchmark compares us with the Collector.
install_topic collector
