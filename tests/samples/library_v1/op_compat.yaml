- op : cube (old_cube)
  scalar :
    factor : {support_tensor : true}
