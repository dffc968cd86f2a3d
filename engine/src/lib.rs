//! A dependency engine that orders jobs by what they read and write.
