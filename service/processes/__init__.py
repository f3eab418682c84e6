"""Process entry points: the supervisor, its workers, and the reader and decoder subprocesses."""
