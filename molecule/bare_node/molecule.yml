---
# A host with no driver, no toolkit and no cluster, as in an image build.
scenario:
  name: bare_node
