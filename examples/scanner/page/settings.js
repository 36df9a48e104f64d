// build.py writes this file anew. Images that share this metadata field are one thing.
export const GROUP_BY = null;
