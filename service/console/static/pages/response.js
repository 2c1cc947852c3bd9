export const responsePage = () => [];
