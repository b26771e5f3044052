"""The lab's package repositories, and the fake packages in them."""
