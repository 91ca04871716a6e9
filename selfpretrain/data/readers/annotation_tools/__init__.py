"""One module for each tool whose exports have a shape of their own."""
