"""The lab's package repositories, and the stand-in packages in them."""
