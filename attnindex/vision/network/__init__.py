"""Running a small convolutional network, and pooling the features of any network under regions."""
