// build.py sets this value. Images that share this metadata field are one thing.
export const GROUP_BY = null;
