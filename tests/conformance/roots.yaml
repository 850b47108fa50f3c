# These two ask for the client's roots, which a share withholds on purpose.
server:
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
