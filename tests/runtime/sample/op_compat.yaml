- op : squash (squash_v0)

- op : power_of
  scalar :
    exponent : {support_tensor : true}
