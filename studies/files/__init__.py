"""Study files, and the tables of members and recorded signals that they name."""
