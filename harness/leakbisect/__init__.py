"""Find which release of which dependency introduced a memory leak. The command line is the public interface."""
