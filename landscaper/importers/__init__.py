"""Turn other tools' files into ours. They read files, and talk to no cluster."""
